"""The last resort in judging a reply: words of trouble, in the most used languages. Alone they prove nothing."""

import re

TOO_MANY = (
    r"zu viele (?:anfragen|aufrufe)|trop de (?:requêtes|demandes)|demasiadas (?:solicitudes|peticiones)"
    r"|muitas (?:requisições|solicitações)|troppe richieste|te veel (?:verzoeken|aanvragen)"
    r"|(?:zbyt|za) (?:wiele|dużo) (?:żądań|zapytań)|слишком много запросов|çok fazla istek"
    r"|请求(?:过于频繁|过多|太多)|リクエストが多すぎ|요청이 너무 많"
)
# Each is the start of a word. One line a language, and a stem that several share stands once.
_FAILING = (
    r"err(?:or|eur|o\b)|fail|timed? ?out|unavailab|unreachab|not (?:available|reachable|respond)|refused"
    r"|can ?not|can['’]t|could ?n['’o]t|unable|locked|overload|exhausted|exceeded|reset by|lost|went away"
    r"|fehl(?:er|geschl)|zeitüber|nicht (?:erreich|verfüg|mögl)|konnte|gesperrt|überlast|antwortet nicht|keine verbind"
    r"|éch[eo]|impossib|indisponi|injoign|inaccess|expir|délai|verrouill|surcharg|ne répond|refus"
    r"|fall[oóai]|no (?:se p|responde|(?:está )?disponible)|agot|bloque|sobrecarg|imposib"
    r"|falh|não (?:foi poss|responde|está dispon)|esgot"
    r"|non (?:è )?(?:disponib|raggiung|rispond|riusc)|scadut|blocca|sovraccaric"
    r"|fout|mislukt|niet (?:beschikb|bereikb)|onbereikb|misslyck|inte tillgäng|błąd|niedostęp|nie (?:można|udało)"
    r"|ошибк|недоступ|не (?:удалось|отвеча)|превыш|истек|заблок|перегруж|hata|başarısız|kullanılam|zaman aş|gagal"
)
_FAILING_UNSPACED = (
    r"错误|錯誤|失[败敗]|超[时時]|[无無]法|不可用|繁忙|エラー|タイムアウト|できません|오류|실패|초과|수 없"
)
_LATER = (
    r"try again|retry|later|busy|too (?:many|long|much)|slow down|down\b|offline|maintenance|sorry|throttl|capacity"
    r"|später|erneut|wartung|ausgelastet|réessa|plus tard|occup|más tarde|inténtel|ocupad|manten|novamente|riprov"
    r"|più tardi|opnieuw|ponownie|позже|повтор|tekrar"
)
_FAILS = re.compile(rf"\b(?:{_FAILING})|{_FAILING_UNSPACED}|{TOO_MANY}")
_PUTS_OFF = re.compile(rf"\b(?:{_LATER})|稍[后後]|重试|しばらく|再試行|混み合|다시 시도")
_MACHINERY = re.compile(
    r"\b(?:database|db\b|conn?e[cx]|conness|serv(?:er|eur|id|i[cçz])|backend|upstream|gateway|network|request|api\b"
    r"|datenbank|verbind|dienst|anfrage|base de d|banco de d|requête|solicitud|baz[ay] danych|połącz|veritaban|sunucu"
    r"|баз\w+ данных|сервер|сервис|соедин|подключ)"
    r"|数据库|資料庫|服[务務]|[连連]接|请求|データベース|サー[バビ]|接続|서[버비]|연결"
)
_MEASURE = re.compile(
    r"[:=：] ?-?\d[\d.,]* ?\S{0,7}$|^\W*(?!4\d\d|5\d\d)\d+ "
    r"|\b(?:no|0|without|keine?|aucune?|sin) (?:\w+ )?(?:err|fail|fehl)"
)
_NOTHING = re.compile(
    r"^\W*$|^\W*(?:(?:found |there are )?(?:no|0)|none|null|nothing|all"
    r"|keine?|nichts|aucune?|rien|ning[uú]n\w*|nada|sin|nenhuma?|nessun\w*|geen|brak|нет)\b"
    r"|\b(?:empty|idle|done|leer|vide|vac[ií][oa]|vazi[oa]|vuot[oa]|пуст\w*)\b|没有|暂无|为空|ありません|없습니다"
)
_LONGEST_NOTICE = 160


def tells_of_trouble(text: str) -> bool:
    text = text.lower()
    return bool(_FAILS.search(text) or _PUTS_OFF.search(text)) and not _MEASURE.search(text)


def tells_of_an_outage(text: str) -> bool:
    """One short line which says that the server, or what it stands on, is failing."""
    if len(text) > _LONGEST_NOTICE or "\n" in text:
        return False
    text = text.lower()
    return bool(_MACHINERY.search(text) and _FAILS.search(text)) and not _MEASURE.search(text)


def tells_of_nothing(text: str) -> bool:
    """As an empty list does, when it is put in words."""
    return _NOTHING.search(text.lower()) is not None
